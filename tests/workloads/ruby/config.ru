require "erb"
require "json"

class Shop
  PAGE = ERB.new("<% orders.each do |it| %><li><%= it.to_json %></li><% end %>")

  def list_orders = Array.new(80) { |id| { id: id, customer: rand.to_s.gsub(/[0-3]+/, "-") } }.sort_by { |it| it[:customer] }

  def call(_) = [200, {}, [PAGE.result_with_hash(orders: list_orders)]]
end

run Shop.new
